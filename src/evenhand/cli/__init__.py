"""The command line: parse, call the library, print. Heavy modules are imported inside the commands."""

import sys
import traceback
from typing import NoReturn

from evenhand.cli.commands import app
from evenhand.cli.status import BAD_INPUT, OUR_FAULT
from evenhand.errors import InputError


def main() -> NoReturn:
    try:
        app(prog_name="evenhand")
    except InputError as error:
        from evenhand.card.terminal import Terminal

        Terminal(stderr=True).say(f"Error: {error}")
        sys.exit(BAD_INPUT)
    except SystemExit:
        raise
    except BaseException:
        # Python's own status for a crash is 1, which here means that the model failed.
        traceback.print_exc()
        print("This is a fault in evenhand, not in your input. Responses that were stored are kept.", file=sys.stderr)
    sys.exit(OUR_FAULT)
