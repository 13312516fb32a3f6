"""`nearfit map`: fit, apply and evaluate a map between two vector spaces."""

import argparse


def register(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser("map", help="map one vector space into another")
    parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
