"""The public name of `join_hosts`."""

from polyp_jax.runtime.hosts import join_hosts

__all__ = ["join_hosts"]
