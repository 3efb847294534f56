"""The `zab` command: every module of `zabkit.commands` gives it one subcommand."""

import importlib
import pkgutil
import sys
import traceback

import click

from zabkit import commands


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="zabkit")
def zab() -> None:
    """Find out what ZooKeeper's protocol guarantees, and whether a cluster kept to it.

    \b
    Is this change safe?         zab check
    Did we lose data, and why?   zab replay FOLDER
    What is guaranteed?          zab list broadcast, zab prove

    \b
    Exit codes:
      0  holds, conforms
      1  violated, violates
      2  bad usage or unreadable input
      3  incomplete, inconclusive
    """


for _module in pkgutil.iter_modules(commands.__path__):
    zab.add_command(importlib.import_module(f"{commands.__name__}.{_module.name}").command)


def main(args: list[str] | None = None) -> None:
    try:
        code = zab.main(args, prog_name="zab", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as help_text:
        help_text.show()
        sys.exit(2)
    except click.ClickException as error:
        click.echo(f"zab: {error.format_message()}", err=True)
        sys.exit(2)
    except SystemExit as ending:
        # Commands return their codes. This 1 is click's or rich's, for a pipe whose reader has gone, and no verdict.
        sys.exit(141 if ending.code == 1 else ending.code)
    except click.Abort:
        click.echo("zab: interrupted before a verdict", err=True)
        sys.exit(3)
    except Exception:
        # Python's own exit code for this, 1, would read as "violated".
        traceback.print_exc()
        click.echo("zab: this is a bug in zabkit; there is no verdict", err=True)
        sys.exit(70)
    sys.exit(code)
