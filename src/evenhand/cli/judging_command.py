"""A command that ends in a verdict. It finds its --out before its arguments are checked, since that too can fail."""

from typing import Any

from typer.core import TyperCommand

_CHANGE_NOTHING = {"-h", "--help", "--dry-run"}


class JudgingCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options, arguments = self._given(args)
        if _CHANGE_NOTHING.isdisjoint(options):
            from evenhand.store.folder import folder_for
            from evenhand.store.withdrawal import INPUTS, verdict_withdrawn

            out = options.get("--out")
            if out is None and self.name in ("audit", "slices") and arguments:
                out = str(folder_for(arguments[0], *filter(None, [options.get("--baseline")])))
            inputs = [*arguments, *(options.get(f"--{name}") for name in INPUTS)]
            ctx.with_resource(verdict_withdrawn(self.name or "", out, inputs))
        return super().parse_args(ctx, args)

    def _given(self, args: list[str]) -> tuple[dict[str, str], list[str]]:
        """Reads on past any mistake, such as an unknown option, or one whose value a shell left out."""
        named = {name: param for param in self.params for name in param.opts if name.startswith("-")}
        options, arguments, waiting = {}, [], None
        for arg in args:
            name, equals, value = arg.partition("=")
            if name in named or name in _CHANGE_NOTHING:
                options[name] = value
                waiting = None if equals or getattr(named.get(name), "is_flag", True) else name
            elif waiting:
                options[waiting], waiting = arg, None
            else:
                arguments.append(arg)
        return options, arguments
