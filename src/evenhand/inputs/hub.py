"""Files of one commit on the Hugging Face Hub, or in its cache when the Hub cannot be reached."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from huggingface_hub import errors, hf_hub_download, model_info, try_to_load_from_cache
from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

from evenhand.errors import InputError

_CONFIGS = ("config.json", "adapter_config.json")


@dataclass(frozen=True)
class Snapshot:
    name: str
    repository: str
    folder: Path
    files: Sequence[str]

    @property
    def commit(self) -> str:
        return self.folder.name

    @classmethod
    def find(cls, name: str, repository: str, revision: str | None) -> "Snapshot":
        try:
            files = [file.rfilename for file in model_info(repository, revision=revision).siblings or ()]
            for config in set(_CONFIGS) & set(files):
                with disable_progress_bars():
                    folder = Path(hf_hub_download(repository, config, revision=revision)).parent
                return cls(name, repository, folder, files)
        except Exception as error:  # The client raises its HTTP library's errors as well as its own.
            if not isinstance(error, errors.HFValidationError):
                for config in _CONFIGS:
                    if isinstance(cached := try_to_load_from_cache(repository, config, revision=revision), str):
                        return cls(name, repository, Path(cached).parent, ())
            raise _explained(error, name, repository) from None
        raise InputError(f"{name} is not a transformers model: it has no config.json or adapter_config.json.")

    def fetch(self, patterns: Sequence[str], *, quietly: bool = False) -> None:
        wanted = [file for file in self.files if "/" not in file and any(fnmatch(file, p) for p in patterns)]
        try:
            with disable_progress_bars() if quietly else nullcontext():
                for file in wanted:
                    hf_hub_download(self.repository, file, revision=self.commit)
        except Exception as error:
            raise _explained(error, self.name, self.repository) from None


def _explained(error: Exception, name: str, repository: str) -> InputError:
    if isinstance(error, errors.GatedRepoError):
        return InputError(
            f"{name} is gated. Accept its terms at https://huggingface.co/{repository}, then run `hf auth login`."
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return InputError(f"{name}: there is no such revision. After the @, give a branch, a tag or a commit.")
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
        return InputError(
            f"{name} was not found, as a folder or on the Hugging Face Hub. "
            "Check the spelling; for a private model, run `hf auth login`."
        )
    return InputError(
        f"{name} was not found as a folder, and could not be fetched from the Hugging Face Hub "
        f"({download_problem(error)}). Check the name, the connection and `hf auth login`, or give a local folder."
    )


def download_problem(error: BaseException) -> str:
    """Why a download failed, without the error's own text, which can quote a signed address."""
    for cause in filter(None, (error, error.__cause__)):
        if isinstance(cause, errors.HfHubHTTPError):
            return f"HTTP {cause.response.status_code}"
        if isinstance(cause, errors.OfflineModeIsEnabled):
            return "HF_HUB_OFFLINE is set"
    return getattr(error, "strerror", None) or type(error).__name__
