"""`aosctl view`: JSON documents about runs, the page that shows them, and their server and static copy."""
