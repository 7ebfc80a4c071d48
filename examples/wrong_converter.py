"""Catch a converter's wrong result with no GPU, and check the workaround."""

import debugtrt

# isort: split
import torch
import torch_tensorrt


class Discount(torch.nn.Module):
    def forward(self, cents):
        return cents * 0.75


def compile_and_verify(**options):
    verify, cents = debugtrt.Verify(), torch.tensor([100, 250, 999])
    cents = cents.cuda() if torch.cuda.is_available() else cents
    program = torch.export.export(Discount(), (cents,))
    torch_tensorrt.dynamo.compile(
        program, [cents], min_block_size=1, graph_hooks=[verify], **options
    )
    print(verify.findings[-1]["message"])


try:
    compile_and_verify()
except debugtrt.VerificationError as error:
    print(error, end="\n\n")
    compile_and_verify(**error.finding["remedy"]["options"])
