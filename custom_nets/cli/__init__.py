"""The `kidneyseg` command: arguments and exit codes. Heavy imports wait until a command needs them."""
