"""The state machine above ZAB, without I/O: znodes, sessions, ACLs and watches."""
