"""Small, randomly initialised members of real model families. Each gives (model, inputs)."""

import torch
from torch import nn

from resnet import ResNet18


class FirstOutput(nn.Module):
    """A transformers model as a plain function of one tensor."""

    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, x):
        return self.net(x, return_dict=True).last_hidden_state


def _transformer(name, x, model=None, **config):
    import transformers

    torch.manual_seed(0)
    settings = getattr(transformers, f"{name}Config")(**config)
    net = getattr(transformers, model or f"{name}Model")(settings)
    return FirstOutput(net).eval(), [x]


def _tokens():
    return torch.arange(16).unsqueeze(0)


def _sizes(layers):
    return {
        "hidden_size": 32,
        "num_hidden_layers": layers,
        "num_attention_heads": 2,
        "intermediate_size": 64,
    }


def resnet():
    torch.manual_seed(0)
    return ResNet18(width=8).eval(), [torch.randn(1, 3, 64, 64)]


def bert(layers=1):
    return _transformer("Bert", _tokens(), vocab_size=64, **_sizes(layers))


def llama():
    return _transformer("Llama", _tokens(), vocab_size=64, use_cache=False, **_sizes(1))


def vit():
    image = torch.randn(1, 3, 32, 32)
    return _transformer("ViT", image, image_size=32, patch_size=8, **_sizes(1))


def swin(window=4):
    image = torch.randn(1, 3, 32, 32)
    sizes = {"embed_dim": 16, "depths": [2], "num_heads": [2], "window_size": window}
    return _transformer("Swin", image, image_size=32, patch_size=4, **sizes)


def t5():
    sizes = {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 1, "num_heads": 2}
    return _transformer("T5", _tokens(), "T5EncoderModel", vocab_size=64, **sizes)


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(8, 8, batch_first=True)
        self.head = nn.Linear(8, 4)

    def forward(self, x):
        states, _ = self.lstm(x)
        return self.head(states)


def lstm():
    torch.manual_seed(0)
    return Tagger().eval(), [torch.randn(1, 3, 8)]


class Shared(nn.Module):
    def __init__(self):
        super().__init__()
        self.step = nn.Sequential(nn.Linear(8, 8), nn.Tanh())

    def forward(self, x):
        x = self.step(x)
        x = x.sin()
        return self.step(x)


def shared():
    torch.manual_seed(0)
    return Shared().eval(), [torch.randn(2, 8)]


FAMILIES = {f.__name__: f for f in (resnet, vit, swin, bert, t5, llama, lstm, shared)}


def compilable(family, path):
    """(model, inputs, options) that avoid what stock fails on under torch.compile."""
    if (family, path) == ("swin", "torch_compile"):  # a view of several windows
        return *swin(window=8), {}
    if (family, path) == ("t5", "torch_compile"):  # an embedding of constant indices
        return *t5(), {"torch_executed_ops": {"torch.ops.aten.embedding.default"}}
    return *FAMILIES[family](), {}
