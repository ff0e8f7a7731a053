"""The models on offer, and how each becomes a GGUF file."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory


@dataclass(frozen=True)
class Model:
    name: str
    #: Returns the GGUF file, and may keep it in the given folder.
    fetch: Callable[[Path], Path]
    #: In tokens, for one request and its reply.
    window: int = 8192
    #: In tokens. It ends the reply of a model that rambles.
    longest_reply: int = 1536
    #: For llama-server.
    options: tuple[str, ...] = ()


def download(repository: str, revision: str, name: str) -> Path:
    """A file from Hugging Face. With a commit as the revision, a cached file needs no network."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

    try:
        return Path(hf_hub_download(repository, name, revision=revision))
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise RuntimeError(f"could not download {repository} from Hugging Face: {cause}") from error


def fetch_qwen(_folder: Path) -> Path:
    revision = "a06e946bb6b655725eafa393f4a9745d460374c9"
    return download("unsloth/Qwen3-4B-Instruct-2507-GGUF", revision, "Qwen3-4B-Instruct-2507-Q4_K_M.gguf")


def fetch_smollm2(folder: Path) -> Path:
    weights = folder / "smollm2-135m-q8_0.gguf"
    if not weights.exists():
        revision = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
        for name in ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]:
            source = download("HuggingFaceTB/SmolLM2-135M-Instruct", revision, name).parent
        print("Converting SmolLM2 for llama.cpp", file=sys.stderr)
        with TemporaryDirectory(dir=folder) as scratch:
            unfinished = Path(scratch, weights.name)
            convert_smollm2(source, unfinished)
            unfinished.rename(weights)
    return weights


def convert_smollm2(source: Path, target: Path) -> None:
    """Writes the published safetensors as GGUF, with 8-bit matrices."""
    import gguf
    import ml_dtypes  # noqa: F401 (teaches numpy the weights' type, bfloat16)
    from safetensors.numpy import load_file

    config = json.loads((source / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    control = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if t in control else gguf.TokenType.NORMAL for t in tokens]
    )
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    half_head = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, stored in load_file(source / "model.safetensors").items():
        tensor = stored.astype("float32")
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp rotates neighbouring rows, where these weights pair a head's two halves.
            tensor = tensor.reshape(-1, 2, half_head, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if tensor.ndim == 2 else gguf.GGMLQuantizationType.F32
        new_name = names.get_name(name, try_suffixes=[".weight"])
        if new_name is None:
            raise RuntimeError(f"llama.cpp has no name for the tensor {name}")
        writer.add_tensor(new_name, gguf.quantize(tensor, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


# Trained to call tools, spends no tokens on thinking, fits a laptop, and is Apache-2.0.
QWEN = Model(
    "qwen3-4b-instruct",
    fetch_qwen,
    window=12288,
    options=("--temp", "0.7", "--top-p", "0.8", "--top-k", "20", "--min-p", "0"),
)
# Runs anywhere. It was not trained to call tools, so its template shows it how.
SMOLLM2 = Model(
    "smollm2-135m",
    fetch_smollm2,
    longest_reply=320,
    options=(
        *("--temp", "0.3", "--chat-template-file", str(Path(__file__).with_name("smollm2.jinja"))),
        # Without a penalty it repeats itself up to its limit, and such a reply is no answer.
        *("--dry-multiplier", "0.8", "--repeat-penalty", "1.1"),
    ),
)


def choices(wanted: str | None) -> list[Model]:
    """The models to try, best first."""
    known = [QWEN, SMOLLM2]
    if not wanted:
        return known

    def own_file(_folder: Path) -> Path:
        if not Path(wanted).is_file():
            raise RuntimeError(f"it is neither a file nor one of {', '.join(model.name for model in known)}")
        return Path(wanted)

    return [model for model in known if model.name == wanted] or [Model(Path(wanted).stem, own_file)]
