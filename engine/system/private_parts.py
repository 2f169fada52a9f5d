"""A check on the undocumented parts of other libraries that barstep relies on."""

from importlib.metadata import version


def require_private(package: str, owner: object, *names: str) -> None:
    """Fail if `owner`, which belongs to the installed `package`, lacks any of these attributes.

    Call it before replacing one: an assignment to a name that has gone would do nothing, silently.
    """
    for name in names:
        if not hasattr(owner, name):
            raise ImportError(
                f"barstep relies on '{name}' in {package}, but {package} {version(package)} does "
                "not have it. Install barstep again, to get a version that it was tested with."
            )
