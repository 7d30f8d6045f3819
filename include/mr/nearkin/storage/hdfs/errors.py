"""What hdfs-native's errors, and the NameNode's exceptions, mean to a user."""

import errno
import os
import re

_REMOTE = re.compile(r'RPCError\("[\w.$]*?(\w+)", "(.*?)(?:\\n|"\)$)')
_KERBEROS = re.compile(r'GSSAPIError\(.*?"(.*)"\)')
_KEY_SERVER = re.compile(r'OperationFailed\("(.*\bKMS\b.*)"\)')
_HUNG_UP = re.compile("RPC listener disconnected|ConnectionReset|BrokenPipe")
_ERRNOS = {
    "AccessControlException": errno.EACCES,
    "AuthorizationException": errno.EACCES,
    "DSQuotaExceededException": errno.EDQUOT,
    "NSQuotaExceededException": errno.EDQUOT,
    "InvalidPathException": errno.EINVAL,
    "InvalidToken": errno.EACCES,
    "ParentNotDirectoryException": errno.ENOTDIR,
    "RecoveryInProgressException": errno.EBUSY,
    "SafeModeException": errno.EROFS,
    "SaslException": errno.EACCES,
}


class UnansweredError(ConnectionError):
    """A NameNode failed, or isn't ready. It may have done what was asked, and another may answer."""


def unreachable(url: str, why: str, kind: type[ConnectionError] = ConnectionError) -> OSError:
    return kind(errno.EHOSTUNREACH, f"HDFS is unreachable ({why})", url)


def no_ticket(url: str, why: str) -> OSError:
    if "HADOOP_TOKEN_FILE_LOCATION" in os.environ:
        remedy = "The job has no token for this file system: name it in the property mapreduce.job.hdfs-servers"
    else:
        remedy = "Get a ticket with kinit, and check it with klist"
    return OSError(errno.EACCES, f"The Kerberos login to HDFS failed ({why}). {remedy}", url)


def remote_error(url: str, exception: str, message: str) -> OSError:
    """``exception`` is the name of a Java class, without its package."""
    if exception == "StandbyException":
        return unreachable(url, "only a standby NameNode answers")
    if exception == "RetriableException":
        return unreachable(url, message, UnansweredError)
    if "destination directory is not empty" in message:
        return OSError(errno.EEXIST, os.strerror(errno.EEXIST), url)
    # To everyone but its superuser, HDFS calls a path below a file an access violation.
    code = errno.ENOTDIR if message.endswith("(is not a directory)") else _ERRNOS.get(exception, errno.EIO)
    return OSError(code, f"HDFS {'denied access' if code == errno.EACCES else 'refused'} ({message})", url)


def native_error(url: str, error: BaseException, *, kerberos: bool) -> OSError:
    text = str(error)
    if isinstance(error, FileNotFoundError | FileExistsError):
        code = errno.ENOENT if isinstance(error, FileNotFoundError) else errno.EEXIST
        return OSError(code, os.strerror(code), url)
    if found := _REMOTE.search(text):
        return remote_error(url, found[1], found[2].replace('\\"', '"'))
    if found := _KERBEROS.search(text):
        return no_ticket(url, found[1])
    if found := _KEY_SERVER.search(text):
        return OSError(errno.EACCES, f"The key of an encryption zone can't be had ({found[1]})", url)
    if _HUNG_UP.search(text):
        hint = "" if kerberos else ". If it wants Kerberos, set HADOOP_CONF_DIR to the cluster's configuration"
        return unreachable(url, f"the server hung up{hint}", UnansweredError)
    return unreachable(url, text)
