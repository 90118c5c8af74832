"""One pytest plugin for each kind of server that the tests start."""
