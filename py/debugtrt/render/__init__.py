"""The page: a recording as one HTML file, which `debugtrt report` writes. Needs no torch.

`data` packs what `query` computes, `groups` and `layout` arrange each graph, and `document`
joins the result to the scripts in `page/`.
"""
