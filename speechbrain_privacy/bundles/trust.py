"""Allow imports of the classes that a trusted model references."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from speechbrain_privacy.bundles import status
from speechbrain_privacy.utils import plugins
from speechbrain_privacy.utils.errors import WorkspaceError
from speechbrain_privacy.utils.files import Pathlike, hash_file

CODE_DIRECTORY = "code"


def allow_imports(
    source: Pathlike, trust_code: bool
) -> AbstractContextManager[None]:
    """With ``trust_code``, import from the workspace of ``source`` first."""
    if not trust_code:
        return nullcontext()
    if workspace := status.find_workspace(source):
        return plugins.allow_imports_from(
            verify_code_directory(workspace), prepend=True
        )
    return plugins.allow_imports_from(Path())


def verify_code_directory(workspace: Path) -> Path:
    """Verify the hashes of the user's modules, and return their directory."""
    settings = status.read_workspace_json(workspace / status.RECORD_FILE)[
        "settings"
    ]
    for name, expected_hash in settings.get("code files", {}).items():
        path = workspace / CODE_DIRECTORY / name
        if not path.is_file() or hash_file(path) != expected_hash:
            raise WorkspaceError(
                f"{path}: differs from the code that trained the model; "
                "restore the file, or run the recipe again"
            )
    return workspace / CODE_DIRECTORY
