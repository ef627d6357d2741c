"""Which of Huawei's hardware products has which operator, as its manuals say."""

# For each family of products: the operators that it has, and "bfloat16" if they take
# that type there.
SUPPORT = {
    "Ascend 950": ("masked_scale", "argmax", "bfloat16"),
    "Atlas A3": ("logaddexp2", "bfloat16"),
    "Atlas A2": ("logaddexp2", "bfloat16"),
    "Atlas 200I/500 A2": (),
    "Atlas inference": ("logaddexp2",),
    "Atlas training": ("logaddexp2",),
}
_FAMILIES = {name.lower(): name for name in SUPPORT}
_FAMILIES |= {"ascend 950pr": "Ascend 950", "ascend 950dt": "Ascend 950"}


def family_of(product: str) -> str:
    if not isinstance(product, str) or product.lower() not in _FAMILIES:
        raise ValueError(
            f"product must be one of {', '.join(map(repr, SUPPORT))}, not {product!r}"
        )
    return _FAMILIES[product.lower()]


def unsupported_reason(product: str | None, feature: str) -> str | None:
    """Why a product lacks a feature, or None if it has it or no product is named."""
    if product is None or feature in SUPPORT[family_of(product)]:
        return None
    others = ", ".join(name for name in SUPPORT if feature in SUPPORT[name])
    return f"the product {product} does not support {feature}; these do: {others}"
