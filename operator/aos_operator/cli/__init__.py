"""aosctl. Its commands only parse arguments and print; the work is done by aos_operator.sdk."""
