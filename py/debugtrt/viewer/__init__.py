"""The HTML report. Needs no torch.

`data` packs what `query` computes, `groups` and `layout` arrange each graph, and `document`
joins the result to the scripts in `page/`.
"""
