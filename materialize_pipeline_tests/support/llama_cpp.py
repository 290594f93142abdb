"""A llama.cpp server with a small model. Both are downloaded once (about 1.5 GB) to the user's cache directory."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import urlopen

from platformdirs import user_cache_path

from materialize_pipeline.embedded.file_locks import acquire_lock
from materialize_pipeline_tests.support.polling import wait_until

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DOWNLOAD_TIMEOUT_SECONDS = 1500


@contextmanager
def run_llama_server(log_path):
    """Yield the base URL of a server that processes one request at a time."""
    cache_directory = user_cache_path("materialize-pipeline-tests", ensure_exists=True)
    with acquire_lock(cache_directory / "llama.lock"):
        if not (cache_directory / "llama.ready").exists():
            # An inherited timeout of more than 24 days would overflow the HTTP client's poll.
            variables = os.environ | {"HF_HUB_ETAG_TIMEOUT": str(DOWNLOAD_TIMEOUT_SECONDS)}
            subprocess.run([sys.executable, "-m", __name__, cache_directory], env=variables, check=True)
            (cache_directory / "llama.ready").touch()
    with socket.create_server(("127.0.0.1", 0)) as temporary_socket:
        port = temporary_socket.getsockname()[1]
    argv = [
        cache_directory / "llama/bin/llama-server",
        "--model",
        cache_directory / "model.gguf",
        "--offline",
        "--no-ui",
    ]
    argv += ["--host", "127.0.0.1", "--port", str(port), "--ctx-size", "2048", "--parallel", "1", "--threads", "1"]
    with log_path.open("wb") as output, subprocess.Popen(argv, stdout=output, stderr=output) as process:
        try:
            wait_until(lambda: process.poll() is not None or _is_ready(port), interval=0.1)
            assert process.poll() is None, log_path.read_text()
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def _is_ready(port):
    with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
        return True
    return False


async def _install_llama_cpp(prefix):
    from rattler import VirtualPackage, install, solve

    packages = await solve(["conda-forge"], ["llama.cpp * cpu*"], virtual_packages=VirtualPackage.detect())
    await install(packages, target_prefix=prefix, show_progress=False)


def _convert_model(source, target):
    """Convert the Hugging Face model in `source` to the GGUF file `target`."""
    import gguf
    from gguf.utility import SafetensorsLocal

    config = json.loads((source / "config.json").read_text())
    writer = gguf.GGUFWriter(target, arch="llama")
    for setting, add_setting in {
        "num_hidden_layers": writer.add_block_count,
        "max_position_embeddings": writer.add_context_length,
        "hidden_size": writer.add_embedding_length,
        "intermediate_size": writer.add_feed_forward_length,
        "num_attention_heads": writer.add_head_count,
        "num_key_value_heads": writer.add_head_count_kv,
        "rms_norm_eps": writer.add_layer_norm_rms_eps,
        "rope_theta": writer.add_rope_freq_base,
    }.items():
        add_setting(config[setting])

    vocabulary = gguf.BpeVocab(source)
    tokens = [token for token, _, _ in vocabulary.all_tokens()]
    special_tokens = json.loads((source / "tokenizer_config.json").read_text())["added_tokens_decoder"]
    token_types = [
        gguf.TokenType.CONTROL if str(token_id) in special_tokens else gguf.TokenType.NORMAL
        for token_id in range(len(tokens))
    ]
    writer.add_tokenizer_model(vocabulary.tokenizer_model)
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(token_types)
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer)

    tensor_names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    with SafetensorsLocal(source / "model.safetensors") as tensors:
        for name, tensor in tensors.items():
            values = gguf.dequantize(tensor.mmap_bytes(), gguf.GGMLQuantizationType.BF16).reshape(tensor.shape)
            if name.endswith(("q_proj.weight", "k_proj.weight")):
                values = values[_build_rotary_permutation(len(values), head_size)]
            writer.add_tensor(tensor_names[name.removesuffix(".weight")] + ".weight", values)
    for write_step in (
        writer.write_header_to_file,
        writer.write_kv_data_to_file,
        writer.write_tensors_to_file,
        writer.close,
    ):
        write_step()


def _build_rotary_permutation(row_count, head_size):
    """Permute rows for rotary embeddings: Hugging Face pairs row i with i + head_size / 2, and llama.cpp with i + 1."""
    half_size = head_size // 2
    return [
        head_start + row + offset
        for head_start in range(0, row_count, head_size)
        for row in range(half_size)
        for offset in (0, half_size)
    ]


if __name__ == "__main__":
    from huggingface_hub import snapshot_download

    cache_directory = Path(sys.argv[1])
    model_directory = snapshot_download(MODEL, allow_patterns=["config.json", "tokenizer*.json", "model.safetensors"])
    _convert_model(Path(model_directory), cache_directory / "model.gguf")
    asyncio.run(_install_llama_cpp(cache_directory / "llama"))
    os._exit(0)  # Rattler's threads can crash the interpreter during normal shutdown.
