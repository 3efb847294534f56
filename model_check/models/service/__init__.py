"""ZooKeeper as its clients meet it: the real session machine, tree and watches, over an abstract ZAB.

    client ──▶ server ──▶ uplink ──▶ leading server ──▶ log ──▶ every server ──▶ its clients

`log` stands for ZAB, `server` runs the code under test, and `client` is a client library that runs a `Program`. The
`sessions` model and the recipes differ only in their programs and properties.

What is left out, and why that loses nothing that a property reads:

- Quorums. The `broadcast` model shows that ZAB keeps one order; here only servers that clients may use appear.
- Session ids. Client n has one session, with id n, on connections numbered n. `zab prove` shows that real ids differ.
- Delay between a client and its server. A client may be slow to act or pause, and a reply is lost with its connection.
- Clocks. A timeout passes whenever the search likes, but in that time a running client pings its server, and a learner
  answers its leader's ping.
"""
