"""What to do about an error of AWS's."""

from boto3.exceptions import Boto3Error
from botocore import exceptions
from botocore.parsers import ResponseParserError

EXPIRED = ("ExpiredToken", "ExpiredTokenException", "RequestExpired", "TokenRefreshRequired")
DENIED = ("AccessDenied", "AccessDeniedException", "403")
# The last is for a proxy that answers with a page of its own.
ANY = (exceptions.BotoCoreError, exceptions.ClientError, Boto3Error, ResponseParserError)


def code(error: BaseException) -> str:
    is_answer = isinstance(error, exceptions.ClientError)
    return str(vars(error)["response"].get("Error", {}).get("Code")) if is_answer else ""


def fix_for(error: BaseException) -> str:
    of_login = (exceptions.SSOError, exceptions.TokenRetrievalError)
    if code(error) in EXPIRED or isinstance(error, of_login):
        return "Your AWS credentials have expired: renew them, as with `aws sso login`."
    if code(error) in DENIED:
        return "Check your AWS profile, or ask your administrator for that permission."
    if code(error) == "ResourceLimitExceeded":
        return "Choose another instance type or count, or ask for more in Service Quotas."
    if code(error) == "ValidationException":
        return "Fix that in tfsm.toml, or in the role's policy."
    return "Check your AWS profile, its permissions and the network."
