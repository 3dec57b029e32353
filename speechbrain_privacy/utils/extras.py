"""Check that optional dependencies are installed."""

from importlib.util import find_spec

from speechbrain_privacy.utils.errors import MissingExtraError

_MODULES_BY_EXTRA = {
    "audit": ["transformers"],
    "encoders": ["transformers"],
    "redaction": ["ctranslate2", "transformers"],
    "resemblyzer": ["resemblyzer"],
    "words": ["ctranslate2", "transformers"],
}


def require_extras(*extras: str) -> None:
    """Raise ``MissingExtraError`` if a module of ``extras`` is missing."""
    for extra in extras:
        modules = _MODULES_BY_EXTRA.get(extra, [])
        if missing := [name for name in modules if not find_spec(name)]:
            raise MissingExtraError(
                f"missing optional dependency {', '.join(missing)}: run "
                f'pip install ".[{extra}]" in a clone of speechbrain-privacy'
            )
