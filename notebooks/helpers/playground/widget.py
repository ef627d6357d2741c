"""The playground's controls, and what its buttons do."""

import threading
import time
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any

from minikernels.drawing import RED, escape, widget_view
from minikernels.drawing.charts import WIDTH
from minikernels.lm import LanguageModel, Token
from minikernels.lm.checkpoints import Messages
from minikernels.lm.generation import Processor
from minikernels.lm.operations import Function
from minikernels.lm.progress import Stopped, check_stop, progress, watched
from minikernels.sampling import SamplingParams
from minikernels.workbook.widgets import Slider, Toggle

from .coloured import Coloured, literal
from .conversation import Conversation
from .writer import Writer, stop_all

_SLIDERS: dict[str, Slider | Toggle] = {
    "temperature": Slider(0.0, 2.0, 0.05, start=0.0),
    "top_k": Slider(0, 200, 1, start=0),
    "top_p": Slider(0.0, 1.0, 0.01, start=1.0),
    "min_p": Slider(0.0, 0.5, 0.01, start=0.0),
    "repetition_penalty": Slider(1.0, 1.5, 0.01, start=1.0),
    "presence_penalty": Slider(0.0, 5.0, 0.1, start=0.0),
    "frequency_penalty": Slider(0.0, 3.0, 0.1, start=0.0),
    "min_length": Slider(0, 200, 1, start=0),
    "penalize_prompt": Toggle(True),
    "seed": Slider(0, 99, 1, start=0),
    "max_new_tokens": Slider(1, 400, 1, start=40),
}
_REPLY_TOKENS = 200  # Where a chat's max_new_tokens starts.
_REDRAW_SECONDS = 0.05  # A GPU writes faster than a browser can draw.

Page = Coloured | Conversation  # What is on the screen. The model adds to its `tokens`.


class Playground:
    """Writes text with the settings of its sliders.

    A `prompt` that is a list of messages, the last of them the user's, makes it a chat.
    `settings` are where the sliders start. `processor` is as in `model.generate`. It
    keeps the overrides that the model has when it is made, and it stops any other
    playground that is writing then.
    """

    def __init__(
        self,
        model: LanguageModel,
        prompt: str | Messages,
        *,
        processor: Processor | None = None,
        **settings: Any,
    ) -> None:
        import ipywidgets

        if not isinstance(model, LanguageModel):
            raise TypeError(
                "model must be a LanguageModel, as LanguageModel.load gives it, not"
                f" {model!r:.60}"
            )
        self._page: Page
        if isinstance(prompt, str):
            self._page = Coloured(prompt, ())
        else:
            self._page = Conversation.of(model, prompt)
            settings.setdefault("max_new_tokens", _REPLY_TOKENS)
        for name, value in settings.items():
            if name not in _SLIDERS:
                raise TypeError(
                    f"there is no setting named {name!r}; there are"
                    f" {', '.join(_SLIDERS)}"
                )
            if not _SLIDERS[name].allows(value):
                raise ValueError(f"{name} = {value!r} is outside {_SLIDERS[name]}")
        self._model = model
        self._processor = processor
        overrides = model.network.overrides.get({})
        self._overrides = {name: _stoppable(each) for name, each in overrides.items()}
        self.controls = {
            name: slider.build(name.replace("_", " "), settings.get(name, slider.start))
            for name, slider in _SLIDERS.items()
        }

        stop_all()  # Its cell may be running again, and its Stop button gone.
        self._writer = Writer()
        self._stop_lock = threading.Lock()
        stream = self._stream(self._page)
        with progress("Writing", self._limit, unit="token") as bar:
            for token in stream:
                self._page.tokens.append(token)
                bar.update()
        self._first = self._page
        self.screen = ipywidgets.HTML(self._page.html(tips=True))
        self.status = ipywidgets.HTML(self._ending(self._page))
        self._box = self._laid_out()

    def wait(self) -> None:
        """Returns when the text has ended."""
        self._writer.wait()

    def _laid_out(self) -> Any:
        """Makes the text box and the buttons, and puts everything in its place."""
        import ipywidgets

        def button(text: str, action: Callable[[], None], **options: Any) -> Any:
            made = ipywidgets.Button(description=text, **options)
            made.on_click(lambda _: action())
            return made

        self.prompt = ipywidgets.Textarea(rows=2, layout={"width": "auto"})
        self.write = button("Write", self._submit, button_style="primary")
        self.stop = button("Stop", self._stop, disabled=True)
        wrapping = {"flex_flow": "row wrap"}
        sliders = ipywidgets.Box(list(self.controls.values()), layout=wrapping)
        buttons = ipywidgets.Box([self.write, self.stop], layout=wrapping)
        if isinstance(self._page, Coloured):
            self.prompt.value = self._page.prompt
            self.prompt.placeholder = "Your prompt"
            parts = [self.prompt, sliders, buttons, self.status, self.screen]
        else:
            self.prompt.placeholder = "Your next message"
            self.write.description = "Send"
            self.retry = button("Retry", self._retry, tooltip="Redo the last reply")
            self.new_chat = button("New chat", self._new_chat)
            buttons.children += (self.retry, self.new_chat)
            parts = [self.screen, self.prompt, buttons, self.status, sliders]
        self._off_while_writing = [x for x in buttons.children if x is not self.stop]
        return ipywidgets.VBox(parts, layout={"max_width": f"{WIDTH + 10}px"})

    def _submit(self) -> None:
        text = self.prompt.value
        if isinstance(self._page, Coloured):
            self._start(Coloured(text, ()))
        elif text.strip():
            self._start(self._page.followed_by(text), sent=text)
        elif not self.write.disabled:
            self.status.value = "Type a message first."

    def _retry(self) -> None:
        assert isinstance(self._page, Conversation)
        if self._page.tokens:
            self._start(self._page.without_last_reply())
        else:
            self.status.value = "There is no reply to redo. Type a message first."

    def _new_chat(self) -> None:
        assert isinstance(self._page, Conversation)
        if not self.write.disabled:
            self._page = self._page.cleared()
            self.screen.value = self._page.html(tips=True)
            self.status.value = "A new chat. Type a message, and press Send."

    def _start(self, page: Page, sent: str = "") -> None:
        """`sent` is a message that leaves the box for the conversation."""
        if self.write.disabled:  # A second click was on its way.
            return
        for button in self._off_while_writing:
            button.disabled = True
        self.stop.disabled = not self._writer.has_thread
        if sent:
            self.prompt.value = ""
            self.screen.value = page.html(tips=True)
        self.status.value = "Reading the prompt…"
        self._writer.start(lambda: self._write(page, sent))

    def _stop(self) -> None:
        with self._stop_lock:  # A click on Stop may come as the text ends.
            if not self.stop.disabled:
                self._writer.stopping.set()
                self.stop.description = "Stopping…"
                self.stop.disabled = True

    def _stream(self, page: Page) -> Iterator[Token]:
        settings = {name: control.value for name, control in self.controls.items()}
        self._limit = settings.pop("max_new_tokens")
        params = SamplingParams(**settings)
        model, processor = self._model, self._processor
        with model.using_only(self._overrides):
            if isinstance(page, Coloured):
                return model.stream(
                    page.prompt, params, self._limit, processor=processor
                )
            limit = page.make_room(model, self._limit)
            return model.chat(
                page.messages(), params, limit, stream=True, processor=processor
            )

    def _write(self, page: Page, sent: str) -> None:
        """Fills a page. If no token comes, the one before it stays."""
        status = ""
        try:
            with watched(self._show_bar, self._writer.stopping):
                self._fill(page)
            status = self._ending(page)
        except (Stopped, KeyboardInterrupt):
            status = "Stopped before the first token."
            if page.tokens:
                status = f"Stopped at token {len(page.tokens)}."
        except Exception as error:  # In a thread, nobody would see it.
            look = f"color:{RED};line-height:1.4"
            status = f'<div style="{look}">{literal(str(error))}</div>'
        finally:
            if page.tokens:
                self._page = page
            elif sent:  # They may have begun the next message already.
                self.prompt.value = "\n".join(filter(None, [sent, self.prompt.value]))
            self.screen.value = self._page.html(tips=True)
            self.status.value = status
            with self._stop_lock:
                self.stop.description = "Stop"
                self.stop.disabled = True
            for button in self._off_while_writing:
                button.disabled = False

    def _fill(self, page: Page) -> None:
        drawn = 0.0
        for token in self._stream(page):
            page.tokens.append(token)
            check_stop()
            if time.monotonic() - drawn > _REDRAW_SECONDS:
                self.screen.value = page.html(tips=True)
                self.status.value = f"Writing token {len(page.tokens)}…"
                drawn = time.monotonic()

    def _show_bar(self, text: str) -> None:
        if text:
            self.status.value = escape(text)

    def _ending(self, page: Page) -> str:
        """Why the text ends where it does."""
        tokens = page.tokens
        if tokens[-1].id in self._model.text.shape.end_ids:
            why = "the model chose its end token"
        elif len(tokens) < self._limit:
            why = "the context is full"
        else:
            why = "that is the limit"
        return f"Finished at token {len(tokens)}: {why}."

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return widget_view(self._box) | {
            "text/html": self._first.html(),
            "text/plain": repr(self._first),
        }


def _stoppable(override: Function) -> Function:
    """Checks for Stop first, since a step of a reader's operations can be slow."""

    @wraps(override)
    def check_and_call(*args: Any) -> Any:
        check_stop()
        return override(*args)

    return check_and_call
