"""The fix that fits an error of the operating system."""

import errno

FIXES = {
    (errno.ENOSPC, errno.EDQUOT): "Free some disk space; `tfsm clean` helps.",
    (errno.EACCES, errno.EPERM): "Check that path's owner and permissions.",
    (errno.EROFS,): "Use a folder that can be written to.",
    (errno.ENOENT,): "Restore that path, or correct the setting that names it.",
    (errno.EEXIST, errno.ENOTDIR): "A file is where a folder belongs: move it away.",
    (errno.EISDIR,): "A folder is where a file belongs: move it away.",
    (errno.ELOOP,): "A symbolic link leads back to itself: remove it.",
    (errno.ENAMETOOLONG,): "Use a shorter path.",
    (errno.EMFILE, errno.ENFILE): "Close other programs, or raise the limit on open files.",
    (errno.ENOMEM,): "Free some memory.",
}


def fix_for(error: OSError) -> str:
    """Empty where the error's number does not tell."""
    return next((fix for numbers, fix in FIXES.items() if error.errno in numbers), "")
