"""The error that users see without a traceback."""


class UserError(Exception):
    """Bad input. The message names the cause and the remedy."""


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")
