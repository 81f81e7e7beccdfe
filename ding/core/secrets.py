"""Tells secrets by their names, so that no saved config, log, tracker or error message holds one."""

import re

LEFT_OUT = "<secret, not saved>"

_SECRET_WORDS = re.compile(
    r"(secret|password|passwd|passphrase|pwd|credential|authorization|auth|cookie|bearer|jwt)s?$"
    r"|(api|access|secret|private|licen[cs]e|auth|app|ssh|client|subscription|account|service|signing)keys?(id)?$"
)
_VOCABULARY = {"pad", "eos", "bos", "unk", "sep", "cls", "mask", "start", "end", "stop", "special"}
_MAY_BE_SECRET = {"key", "token", "tokens", "secret", "password", "pass", "pat", "sig", "signature"}
_PLACES = {"file", "path", "dir"}
_RANDOM = re.compile(r"(?:(?:Bearer|Basic) )?(?=\S*\d)(?=\S*[A-Za-z])\S{16,}")
_IN_A_URL = re.compile(r"(?<=://)(?:[^/\s:]*:[^/\s]+|[^/\s]{16,})(?=@)")  # a password, or a token for a user
_UNQUOTED = re.compile(r"""(?<![\w-])([\w-]{1,60})(?:=|: (?:Bearer|Basic) )(?!None|True|False|b?['"])([^&;\s'"<]+)""")
_QUOTED = re.compile(r"""(?<![\w-])([\w-]{1,60})(?:['"]: ?|=)b?(['"])(.*?)\2""")


def is_secret(name: object, value: object) -> bool:
    """Such as `api_key`, `hfToken` or `db_password`, but not `max_tokens`, `pad_token` or `goal_key`."""
    if not isinstance(name, str) or value is None or isinstance(value, bool):
        return False
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*", name)]
    is_text, joined = isinstance(value, str | bytes), "".join(words)
    if _SECRET_WORDS.search(joined):
        return not isinstance(value, int | float) or not joined.endswith("secret")  # a game may have a secret number
    if joined.endswith("token"):
        return is_text and _VOCABULARY.isdisjoint(words)
    return not _MAY_BE_SECRET.isdisjoint(words) and _PLACES.isdisjoint(words[-1:]) and _looks_random(value)


def follows_its_name(before: object, value: object) -> bool:
    """Whether an item of a list is a secret, as in `["--api-key", value]` or `("Authorization", value)`."""
    return is_secret(before, value) and (str(before).startswith("--") or _looks_random(value))


def _looks_random(value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_looks_random, value))
    return isinstance(value, str | bytes) and _RANDOM.fullmatch(str(value)) is not None


def without_secrets(text: str) -> str:
    """For free text, such as a URL, a repr or an error's message, in which a name may stand before its value."""

    def hidden(match: re.Match[str]) -> str:
        start, stop = (place - match.start() for place in match.span(match.re.groups))
        is_hidden = is_secret(match[1], match[match.re.groups])
        return match[0][:start] + LEFT_OUT + match[0][stop:] if is_hidden else match[0]

    return _QUOTED.sub(hidden, _UNQUOTED.sub(hidden, _IN_A_URL.sub(LEFT_OUT, text)))
