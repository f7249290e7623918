"""One JSON object a line, on standard output."""

import json
import logging
import sys
from datetime import UTC, datetime


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def _is_worth_a_line(record: logging.LogRecord) -> bool:
    # Java offers HTTP/2 with every request. Declining is no fault, and would take two lines each.
    is_declined_upgrade = record.funcName == "_unsupported_upgrade_warning"
    # These lines quote the path, and so the ticket. Tembr writes one of its own for each call.
    is_handshake = "websockets" in record.pathname and record.levelno < logging.WARNING
    return not is_declined_upgrade and not is_handshake


def log_as_json() -> None:
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in ("tembr", "uvicorn"):
        logging.getLogger(name).setLevel(logging.INFO)
    logging.getLogger("uvicorn.error").addFilter(_is_worth_a_line)
    # Its warnings quote bytes of a malformed upload.
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
