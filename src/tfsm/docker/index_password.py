"""Let a build use the package index's password, and keep it out of the image.

`docker history` shows every build argument but the proxy variables, and BuildKit's secrets are
missing from the classic builder. So the addresses go in without their passwords, and each RUN
puts those back from a proxy variable that pip does not use.
"""

import re
import shlex

CARRIER = "FTP_PROXY"
# An instruction in shell form: not a continued line, a JSON list or a here-document.
RUN = re.compile(
    r"""(?imx) (?<!\\\n) ^[ \t]* RUN (?:\s|\\\n)+ (?:--\S+ (?:\s|\\\n)+)*
        (?! --|\s|\\\n|<<|\[\s*"[^"]*"\s*[,\]] )"""
)


def hide(arguments: dict[str, str], variables: dict[str, str] | None = None) -> dict[str, str]:
    """Give the build arguments without passwords, and the carrier for those and for `variables`."""
    plain = {name: re.sub(r"(?<=://)[^/\s]*@", "", text) for name, text in arguments.items()}
    # A step that has not declared the argument, or has set its own address, stays as it is.
    restore = [
        f'if [ "${{{name}-}}" = {shlex.quote(plain[name])} ]; '
        f"then export {name}={shlex.quote(text)}; fi"
        for name, text in arguments.items()
        if text != plain[name]
    ]
    restore += [f"export {name}={shlex.quote(text)}" for name, text in (variables or {}).items()]
    return plain | ({CARRIER: "; ".join(restore)} if restore else {})


def restoring(dockerfile: str) -> str:
    prelude = f'eval "${CARRIER}"; unset {CARRIER} {CARRIER.lower()}; '
    return RUN.sub(lambda match: match[0] + prelude, dockerfile)
