"""`python -m custom_nets` is the `kidneyseg` command, for a checkout that is not installed."""

from custom_nets.cli.main import main

main()
