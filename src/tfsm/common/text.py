"""Files that users type."""

from pathlib import Path

from tfsm.common.errors import UsageError


def read_text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}. Restore it.") from None
