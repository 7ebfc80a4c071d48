"""The page: a recording as one HTML file, which `debugtrt report` writes. Needs no torch.

`data` packs what `query` computes and words, `groups` and `layout` arrange each graph, and `html`
joins the result to the scripts in `page/`.
"""
