"""Stock models of `transformers` and `timm`, tiny and with random weights."""

import timm
import torch
import transformers as hf

TOKENS = 96
DECODER = {
    "vocab_size": TOKENS,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
}


def text(model, **more):
    ids = torch.randint(3, TOKENS, (2, 12))
    return model, {"input_ids": ids, "labels": ids.roll(1, 0), **more}


def padding():
    return (torch.arange(12) < torch.tensor([[12], [9]])).long()


def vision(name, side, **settings):
    return timm.create_model(name, num_classes=10, **settings), {"x": torch.randn(4, 3, side, side)}


MODELS = {
    "llama": lambda: text(hf.LlamaForCausalLM(hf.LlamaConfig(**DECODER))),
    "qwen3": lambda: text(
        hf.Qwen3ForCausalLM(hf.Qwen3Config(**DECODER, head_dim=8)), attention_mask=padding()
    ),
    "mixtral": lambda: text(hf.MixtralForCausalLM(hf.MixtralConfig(**DECODER, num_local_experts=4))),
    "gpt2": lambda: text(
        hf.GPT2LMHeadModel(
            hf.GPT2Config(vocab_size=TOKENS, n_embd=32, n_layer=1, n_head=4, bos_token_id=1, eos_token_id=2)
        )
    ),
    "bert": lambda: text(
        hf.BertForMaskedLM(
            hf.BertConfig(
                vocab_size=TOKENS,
                hidden_size=32,
                intermediate_size=48,
                num_hidden_layers=1,
                num_attention_heads=4,
            )
        ),
        attention_mask=padding(),
    ),
    "t5": lambda: text(
        hf.T5ForConditionalGeneration(
            hf.T5Config(
                vocab_size=TOKENS,
                d_model=32,
                d_kv=8,
                d_ff=48,
                num_layers=1,
                num_heads=4,
                decoder_start_token_id=0,
            )
        )
    ),
    "vit": lambda: vision("vit_tiny_patch16_224", 32, img_size=32, embed_dim=24, depth=1),
    "convnext": lambda: vision("convnext_atto", 64, depths=(1, 0, 0, 0), dims=(8, 8, 16, 16)),
    "resnet": lambda: vision("resnet10t", 64, layers=(1, 1, 1, 1), channels=(8, 8, 8, 8), stem_width=8),
}


def loss_and_results(output):
    if isinstance(output, torch.Tensor):
        return output.float().logsumexp(-1).mean() - output[:, 0].mean(), output
    return output.loss, output.logits


def training_step(model, called, inputs):
    """The results, the gradients and the buffers, by name."""
    torch.manual_seed(1)
    loss, results = loss_and_results(called(**inputs))
    loss.backward()
    found = {"loss": loss.detach(), "results": results.detach()}
    found |= {f"d {name}": one.grad for name, one in model.named_parameters() if one.grad is not None}
    return found | dict(model.named_buffers())
