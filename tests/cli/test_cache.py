import os

import jax

from polyp_jax.cli.cache import choose_cache


def chosen(monkeypatch, several_hosts, **given):
    monkeypatch.setattr(os, "environ", {"XDG_CACHE_HOME": "/home"} | given)
    choose_cache(several_hosts)
    options = {name.lower(): value for name, value in os.environ.items() if name.startswith("JAX_")}
    assert options.keys() <= jax.config.values.keys()
    return options


def test_several_hosts_get_no_cache_that_they_may_not_share(monkeypatch):
    assert chosen(monkeypatch, False)["jax_compilation_cache_dir"] == "/home/polyp-jax"
    assert "jax_compilation_cache_dir" not in chosen(monkeypatch, True)


def test_only_a_cache_in_a_bucket_turns_off_xlas_own(monkeypatch):
    name = "jax_persistent_cache_enable_xla_caches"
    assert chosen(monkeypatch, True, JAX_COMPILATION_CACHE_DIR="gs://lab/compiled")[name] == "none"
    assert name not in chosen(monkeypatch, True, JAX_COMPILATION_CACHE_DIR="/shared")
