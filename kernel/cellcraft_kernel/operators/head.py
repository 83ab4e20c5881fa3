"""A network's last product and its cross-entropy as one operator, for a large vocabulary."""

from cellcraft_kernel.graph import Composite, Dim, Node, TensorDesc, Value, constant, product
from cellcraft_kernel.operators.broadcasting import ReduceSum
from cellcraft_kernel.operators.losses import SoftmaxCrossEntropyGradient, SoftmaxCrossEntropyLoss
from cellcraft_kernel.operators.matrix import Gemm
from cellcraft_kernel.operators.operands import check_shape


class HeadCrossEntropy(Composite, abstract=True):
    """From x, labels, a weight of classes × features and perhaps a bias: the loss and gradients.

    The gradients are those of `seed × loss` for x, the weight and the bias. As the scores are no
    output, a device can make them for a few rows at a time.
    """

    ignore_index: int | None
    reduction: str
    """"sum" or "mean"."""
    seed: float = 1.0

    def infer(
        self, x: TensorDesc, labels: TensorDesc, weight: TensorDesc, *bias: TensorDesc
    ) -> tuple[TensorDesc, ...]:
        scores = Gemm(transB=True).infer(x, weight, *bias)
        loss = SoftmaxCrossEntropyLoss(self.ignore_index, self.reduction).infer(scores, labels)
        check_shape("the loss", loss, ())
        for each in bias:
            check_shape("the bias", each, weight.shape[:1])
        return loss, x, weight, TensorDesc(weight.shape[:1], x.dtype)

    def decompose(self, x: Value, labels: Value, weight: Value, *bias: Value) -> tuple[Value, ...]:
        scores, options = Gemm(transB=True)(x, weight, *bias), (self.ignore_index, self.reduction)
        slopes = SoftmaxCrossEntropyGradient(*options)(scores, labels, constant(self.seed, x.dtype))
        return (
            SoftmaxCrossEntropyLoss(*options)(scores, labels),
            Gemm()(slopes, weight),
            Gemm(transA=True)(slopes, x),
            ReduceSum((0,), keepdims=False)(slopes),
        )

    def multiply_adds(self, node: Node) -> Dim:
        return 3 * node.inputs[0].shape[0] * product(node.inputs[2].shape)
