import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from jaxtyping import install_import_hook
from shape_checks import HOOK_WORKS

if HOOK_WORKS:
    install_import_hook("polyp_jax", "shape_checks.typechecker")


def pytest_terminal_summary(terminalreporter, config):
    """List what was skipped, so that `pytest @.pytest_cache/d/skipped/tests` runs it once the extras are installed."""
    if cache := getattr(config, "cache", None):
        names = [report.nodeid for report in terminalreporter.stats.get("skipped", [])]
        (cache.mkdir("skipped") / "tests").write_text("".join(f"{name}\n" for name in names))


@pytest.fixture(scope="session")
def real_data():
    """The folder of public frames, masks and tracks, which is not part of the repository."""
    folder = os.environ.get("POLYP_DATA")
    if not folder:
        pytest.skip("set POLYP_DATA to the folder of real data")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def random_model(tmp_path_factory):
    """A `tiny` model folder with no weight at zero, so that every input of every stage shows in its output.

    Its fills are noise, so build with `checks=False`.
    """
    from polyp_jax.models.networks import shapes_of
    from polyp_jax.training.presets import PRESETS
    from polyp_jax.weights.folder import Weights, write_weights

    folder, rng = tmp_path_factory.mktemp("models") / "random", np.random.default_rng(0)

    def draw(name, shape):
        if name.endswith(("matrix", "inverse")):
            return np.eye(shape[0]) * (4 if name.endswith("matrix") else 0.25)
        spread = 0.5 / np.sqrt(np.prod(shape[:-1])) if len(shape) > 1 else 0.05
        return name.endswith("scale") + rng.normal(0, spread, shape)

    for stage, settings in PRESETS["tiny"].items():
        arrays = {name: draw(name, each.shape) for name, each in shapes_of(settings.network).items()}
        write_weights(folder, stage, Weights(settings.network, arrays))
    return folder


@pytest.fixture(scope="session")
def random_editor(random_model):
    from polyp_jax import Editor

    return Editor(random_model)


@pytest.fixture(scope="session")
def editors(random_model, random_editor):
    """One of each method, by name."""
    from polyp_jax import Editor

    plain = {method: Editor(method=method) for method in ("warp", "paste")}
    return {"diffusion": random_editor, "paper": Editor(random_model, method="paper"), **plain}


@pytest.fixture
def small_frames(tmp_path):
    """A data set of three synthetic frames."""
    from polyp_jax.data.synthetic import write_synthetic

    write_synthetic(tmp_path / "frames", 3, 96, 120)
    return tmp_path / "frames"


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs `polyp-jax` in this process, and gives its status, stdout and stderr."""
    from polyp_jax.cli import main

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["polyp-jax", *map(str, arguments)])
        with pytest.raises(SystemExit) as end:
            main()
        return end.value.code, *capsys.readouterr()

    return call


@pytest.fixture
def page():
    """A tab of headless Chromium, in which no script may fail."""
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs `chromium` on the PATH")
    with playwright.sync_playwright() as driver:
        browser, errors = driver.chromium.launch(executable_path=chromium, args=["--disable-quic"]), []
        tab = browser.new_page()
        tab.on("pageerror", errors.append)
        yield tab
        browser.close()
    assert not errors
