"""Chapter 05: how little of a row a fused sampler has to look at."""

import numpy as np

from minikernels.drawing import BLUE, GREY, ORANGE, Picture, counted
from minikernels.drawing.charts import WIDTH, Axes, Scale, legend
from minikernels.runtime import ceil_div
from minikernels.sampling import reference
from minikernels.sampling.fused.launch import BINS, BINS_PER_UNIT
from minikernels.workbook import prompts
from minikernels.workbook.widgets import Choice, Slider, widget

from ._words import heading, prompt_choice

_SMALL_ROW = np.array(
    [
        [2, 5, 1, 3],
        [1, 2, 1, 3],
        [18, 4, 15, 2],
        [3, 1, 7, 2],
        [6, 12, 2, 9],
        [1, 4, 16, 3],
    ]
)
_TOKENS_PER_LINE = 2048
_LINE_HEIGHT = 9
_SHOWN_BINS = 14 * BINS_PER_UNIT  # Past the cutoff of every setting.


@widget(k=Slider(1, 6, 1, start=2))
def top_k_rounds(k: int) -> Picture:
    """Four threads stride along 24 logits, and each round takes the best offer."""
    logits = _SMALL_ROW.ravel()
    threads = _SMALL_ROW.shape[1]
    *taken, winner = prompts.best(logits, k).tolist()
    headline = (
        f"Round {k}: thread {winner % threads} wins with {logits[winner]},"
        " and then looks for its next best."
    )
    picture = Picture(WIDTH, 250, headline)
    picture.text(10, 18, headline, bold=True)
    kinds = {"wins": ORANGE, "on offer": BLUE, "taken already": GREY}
    legend(picture, 90, 46, kinds, opacity=0.5)
    for thread in range(threads):
        y = 66 + 38 * thread
        picture.text(10, y + 20, f"thread {thread}", size=12)
        tokens = range(thread, len(logits), threads)
        left = [token for token in tokens if token not in taken]
        offer = max(left, key=lambda token: logits[token])
        for column, token in enumerate(tokens):
            x = 90 + 110 * column
            if token == winner:
                picture.box(x, y, 102, 30, ORANGE, opacity=0.5)
            elif token == offer:
                picture.box(x, y, 102, 30, BLUE, opacity=0.5)
            elif token in taken:
                picture.box(x, y, 102, 30, GREY, opacity=0.5)
            else:
                picture.box(x, y, 102, 30, None, stroke=GREY)
            picture.text(x + 6, y + 20, f"token {token}", size=11)
            picture.text(x + 94, y + 20, logits[token], "end", bold=True)
    picture.text(90, 236, "Each thread's tokens, with their logits in bold.", size=12)
    return picture


@widget(k=Slider(1, len(_SMALL_ROW), 1, start=3))
def threshold(k: int) -> Picture:
    """A row of 24 logits in groups of 4, and the threshold that their maxima give."""
    threshold = np.sort(_SMALL_ROW.max(axis=1))[-k]
    candidates = int((threshold <= _SMALL_ROW).sum())
    headline = (
        f"With k = {k}, the threshold is {threshold}."
        f" It is reached by {counted(candidates, 'token')}, in {counted(k, 'group')}."
    )
    picture = Picture(WIDTH, 290, headline)
    picture.text(10, 18, headline, bold=True)
    kinds = {
        "a candidate": BLUE,
        "read again, and dropped": ORANGE,
        "not read again": GREY,
    }
    legend(picture, 200, 46, kinds)
    across = Scale("token id, in groups of 4", range(0, 25, 4))
    axes = Axes(picture, (60, 66, 650, 175), across, Scale("logit", range(0, 21, 5)))
    for group, logits in enumerate(_SMALL_ROW):
        edge = axes.x(4 * group + 4)
        picture.line([(edge, axes.y(0)), (edge, axes.y(20))])
        for member, logit in enumerate(logits):
            if logit >= threshold:
                colour = BLUE
            elif logits.max() >= threshold:
                colour = ORANGE
            else:
                colour = GREY
            left = axes.x(4 * group + 0.3 + 0.875 * member)
            top = axes.y(logit)
            picture.box(left, top, 20, axes.y(0) - top, colour)
            if logit == logits.max():
                picture.text(left + 10, top - 4, f"max {logit}", "middle", size=11)
            elif logit >= threshold:
                picture.text(left + 10, top - 4, logit, "middle", size=11)
    y = axes.y(threshold)
    picture.line([(axes.x(0), y), (axes.x(24), y)], BLUE, width=1.5, dashed=True)
    picture.text(axes.x(24) + 4, y + 4, "threshold", size=12)
    return picture


@widget(
    top_k=Slider(1, 90, 1, start=50),
    group_size=Choice([8, 16, 32, 64, 128, 256, 512], 32, slider=True),
    prompt=prompt_choice("drink"),
)
def groups_read(top_k: int, group_size: int, prompt: str) -> Picture:
    """A map of the vocabulary, with the groups whose maximum reaches the threshold."""
    chosen = prompts.load(prompt)
    logits = chosen.logits[0]
    maxima = np.maximum.reduceat(logits, np.arange(0, len(logits), group_size))
    threshold = np.sort(maxima)[-top_k]
    read_again = np.flatnonzero(maxima >= threshold)
    needed = set(prompts.best(logits, top_k) // group_size)
    logits_read = len(read_again) * group_size
    share = (len(maxima) + logits_read) / len(logits)
    candidates = int((logits >= threshold).sum())
    headline = (
        f"{len(maxima):,} maxima and {logits_read:,} logits are read,"
        f" {share:.0%} of a row, to find {counted(candidates, 'candidate')}."
    )

    left = 70
    top = 88
    span = 690
    lines = ceil_div(len(logits), _TOKENS_PER_LINE)
    bottom = top + lines * _LINE_HEIGHT
    picture = Picture(WIDTH, bottom + 42, f"{chosen.text!r}: {headline}")
    heading(picture, chosen, headline)
    kinds = {
        f"holds one of the best {top_k}": BLUE,
        "read in vain": ORANGE,
        "not read again": GREY,
    }
    legend(picture, 200, 70, kinds, opacity={GREY: 0.2})

    def paint(first: int, size: int, colour: str, opacity: float | None = None) -> None:
        line, place = divmod(first, _TOKENS_PER_LINE)
        width = max(2, span * min(size, len(logits) - first) / _TOKENS_PER_LINE - 1)
        x = left + span * place / _TOKENS_PER_LINE
        y = top + line * _LINE_HEIGHT
        picture.box(x, y, width, _LINE_HEIGHT - 1, colour, opacity=opacity)

    for line in range(lines):
        first = line * _TOKENS_PER_LINE
        paint(first, _TOKENS_PER_LINE, GREY, 0.2)
        if line % 4 == 0:
            y = top + line * _LINE_HEIGHT + 8
            picture.text(left - 6, y, f"{first:,}", "end", size=11)
    for group in read_again.tolist():
        paint(group * group_size, group_size, BLUE if group in needed else ORANGE)
    for place in range(0, _TOKENS_PER_LINE, 512):
        x = left + span * place / _TOKENS_PER_LINE
        picture.text(x, bottom + 14, f"+{place:,}", "middle", size=11)
    picture.text(10, top - 10, "first id of the line", size=12)
    middle = left + span / 2
    picture.text(middle, bottom + 33, "token id, along the line", "middle", size=12)
    return picture


@widget(
    top_p=Slider(0.05, 0.99, 0.01, start=0.9),
    temperature=Slider(0.5, 2.0, 0.1, start=1.0),
    prompt=prompt_choice("drink"),
)
def top_p_histogram(top_p: float, temperature: float, prompt: str) -> Picture:
    """The histogram of the weights, and the bin that holds top-p's cutoff."""
    chosen = prompts.load(prompt)
    logits = reference.temperature(chosen.logits[0], temperature)
    distances = logits.max() - logits
    bins = np.minimum(distances * BINS_PER_UNIT, BINS).astype(int)
    shares = np.bincount(bins, reference.softmax(logits))
    counts = np.bincount(bins)
    cutoff = int(np.searchsorted(shares.cumsum(), top_p))
    in_bin = counted(int(counts[cutoff]), "token")
    headline = (
        f"The cutoff is in bin {cutoff}, which holds {in_bin}."
        f" The bins before it hold {counts[:cutoff].sum():,}."
    )
    picture = Picture(WIDTH, 340, f"{chosen.text!r}: {headline}")
    heading(picture, chosen, headline)
    kinds = {"kept whole": BLUE, "looked at closely": ORANGE, "dropped whole": GREY}
    legend(picture, 330, 72, kinds)
    across = Scale(
        "bin: how far below the largest logit",
        range(0, _SHOWN_BINS + 1, 2 * BINS_PER_UNIT),
    )
    up = Scale(
        "the bin's share of the weight",
        [1e-4, 1e-3, 1e-2, 0.1, 1],
        lambda share: f"{100 * share:g}%",
        log=True,
    )
    axes = Axes(picture, (60, 90, 690, 200), across, up)
    bar_width = axes.x(1) - axes.x(0)
    for index, share in enumerate(shares[:_SHOWN_BINS]):
        if index < cutoff:
            colour = BLUE
        elif index == cutoff:
            colour = ORANGE
        else:
            colour = GREY
        top = axes.y(share)
        picture.box(axes.x(index), top, bar_width, axes.y(0) - top, colour)
    middle = cutoff + 0.5
    axes.line([middle, middle], [shares[cutoff], 1], ORANGE, dashed=True)
    axes.dot(middle, shares[cutoff], ORANGE)
    if across.fraction(middle) > 0.75:  # There is no room on the right.
        picture.text(axes.x(middle) - 9, axes.top + 14, "the cutoff", "end")
    else:
        picture.text(axes.x(middle) + 9, axes.top + 14, "the cutoff")
    return picture
