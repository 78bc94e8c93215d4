"""List the rules, or explain one and show the patch that it writes for its example."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="the rule to explain")
    parser.add_argument("--markdown", action="store_true", help="write the manual's page of rules")


def run(args: argparse.Namespace) -> int:
    import shutil

    from ndprof.commands import files
    from ndprof.manual import pages
    from ndprof.rules.registry import all_rules, rule_named

    rules = [rule_named(args.name)] if args.name else list(all_rules().values())
    width = min(shutil.get_terminal_size().columns, pages.WIDEST)
    if args.markdown:
        text = pages.markdown(rules)
    else:
        text = pages.explanation(rules[0], width) if args.name else pages.listing(rules, width)
    files.write_output("-", text.encode())
    return 0
