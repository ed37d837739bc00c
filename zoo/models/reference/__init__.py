"""The reference: factor models of differential and absolute expression, pretrained on a collection of studies."""
