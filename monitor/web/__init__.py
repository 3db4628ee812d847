"""One set of views, shown as a replay's report, a model's report and a live page; and the HTTP service.

Results go into a `Digest`, which summarises them in bounded memory. `Parts` turns that into named pieces of JSON,
which a report packs into its file and the live page serves. The scripts in `assets/` draw them.
"""
