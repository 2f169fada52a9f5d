"""The manifests of earlier formats, brought up to the present one."""

from typing import Any


def migrated(manifest: dict[str, Any]) -> dict[str, Any]:
    """Its `format_version` stays that of the file. What a format lacks takes its default."""
    if manifest["format_version"] < 3:
        manifest = _with_scale(manifest)
    return manifest


def _with_scale(manifest: dict[str, Any]) -> dict[str, Any]:
    """Risk limits used to scale the actions, observations and band that a policy learned with."""
    setup = manifest.get("setup")
    if not isinstance(setup, dict) or not isinstance(risk := setup.get("risk"), dict):
        return manifest
    scale = {"weight": risk.get("max_weight", 1.0), "gross": risk.get("max_gross", 1.0)}
    return manifest | {"setup": setup | {"scale": scale}}
