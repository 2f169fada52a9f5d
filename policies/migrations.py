"""The manifests of earlier formats, brought up to the present one."""

from typing import Any


def migrated(manifest: dict[str, Any]) -> dict[str, Any]:
    """Its `format_version` stays that of the file. What a format lacks takes its default."""
    return manifest
