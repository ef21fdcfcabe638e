from online_lr.cli.main import entry

entry()
