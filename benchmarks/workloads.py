"""The models that the benchmarks compile."""

import torch
from torch import nn


class _Encoder(nn.Module):
    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, tokens):
        return self.net(tokens, return_dict=True).last_hidden_state


def deep_bert(layers):
    """(model, inputs): a narrow BERT, which has about 40 nodes a layer once lowered."""
    from transformers import BertConfig, BertModel

    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=64,
        hidden_size=32,
        num_hidden_layers=layers,
        num_attention_heads=2,
        intermediate_size=64,
    )
    return _Encoder(BertModel(config)).eval(), [torch.arange(16).unsqueeze(0)]
