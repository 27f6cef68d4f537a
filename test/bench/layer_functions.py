"""More functions of real models, backwards among them. They guided Auto's recipes."""

import torch
import torch.nn.functional as F
from model_functions import BF16, F32, FP8, case, channels_last, normal, rms, whole

# For a function that is timed with its backward: the positions of the arguments that get gradients.
DIFFERENTIATED = {}


def trained(positions, *makers):
    def add(function):
        DIFFERENTIATED[function.__name__] = positions
        return case("training", *makers)(function)

    return add


def rotate_half(x):
    first, second = x.chunk(2, -1)
    return torch.cat([-second, first], -1)


@case("layers", normal(32, 256, 56, 56), normal(256), normal(256))
def group_norm_nchw(x, w, b):
    return F.silu(F.group_norm(x, 32, w, b))


@case("layers", normal(8, 64, 256, 256))
def instance_norm(x):
    return F.leaky_relu(F.instance_norm(x), 0.2)


@case("layers", normal(128, 256, 28, 28), normal(256, dtype=F32), normal(256, dtype=F32))
def batch_norm_nchw(x, w, b):
    return F.relu(F.batch_norm(x, None, None, w, b, training=True))


@case("layers", channels_last(128, 512, 14, 14), normal(512, dtype=F32), normal(512, dtype=F32))
def batch_norm_nhwc(x, w, b):
    return F.relu(F.batch_norm(x, None, None, w, b, training=True))


@case("layers", normal(64, 28, 28, 768), normal(768), normal(768))
def global_response_norm(x, w, b):
    size = x.float().norm(dim=(1, 2), keepdim=True)
    return (w * (x * (size / (size.mean(-1, keepdim=True) + 1e-6))) + b + x).to(x.dtype)


@case("layers", normal(16, 150, 128, 128, dtype=F32))
def softmax_over_classes(x):
    return x.softmax(1)


@case("layers", normal(8192, 7168))
def quantize_groups(x):
    groups = x.float().unflatten(-1, (-1, 128))
    scale = groups.abs().amax(-1, keepdim=True).clamp(min=1e-4) / 448
    return (groups / scale).to(FP8).flatten(-2), scale.squeeze(-1)


@case("layers", normal(4096, 8192))
def quantize_blocks(w):
    blocks = w.float().view(32, 128, 64, 128)
    scale = blocks.abs().amax((1, 3), keepdim=True).clamp(min=1e-4) / 448
    return (blocks / scale).to(FP8).view(4096, 8192), scale.view(32, 64)


@case("layers", normal(16384, 4096), normal(16384, 4096), normal(4096))
def gated_group_rms_norm(x, z, w):
    return rms((x * F.silu(z)).unflatten(-1, (8, 512)), 1).flatten(-2) * w


@case("layers", normal(4, 2048, 32, 128), normal(4, 2048, 8, 128), normal(2048, 128), normal(2048, 128))
def rope_both(q, k, cos, sin):
    return tuple(x * cos + rotate_half(x) * sin for x in (q.transpose(1, 2), k.transpose(1, 2)))


@case("layers", normal(2, 24, 4096, 128), normal(4096, 64, dtype=F32), normal(4096, 64, dtype=F32))
def rope_interleaved(x, cos, sin):
    even, odd = x.float().unflatten(-1, (-1, 2)).unbind(-1)
    return torch.stack([even * cos - odd * sin, even * sin + odd * cos], -1).flatten(-2).to(x.dtype)


@case("layers", normal(16, 1024, 1152), normal(16, 1024, 1152), normal(16, 3 * 1152))
def modulated_norm(x, y, condition):
    shift, scale, gate = condition[:, None].chunk(3, -1)
    x = x + gate * y
    return x, F.layer_norm(x, (1152,)) * (1 + scale) + shift


@case("layers", normal(64, 56, 56, 96), normal(384), normal(384))
def patch_merging(x, w, b):
    x = torch.cat([x[:, 0::2, 0::2], x[:, 1::2, 0::2], x[:, 0::2, 1::2], x[:, 1::2, 1::2]], -1)
    return F.layer_norm(x, (384,), w, b)


@case("layers", normal(64, 56, 56, 128), normal(128), normal(128))
def shifted_windows(x, w, b):
    x = F.layer_norm(x, (128,), w, b).roll((-3, -3), (1, 2))
    return x.view(64, 8, 7, 8, 7, 128).transpose(2, 3).reshape(-1, 49, 128)


@case("layers", normal(16, 256, 96, 96))
def pixel_shuffle(x):
    return F.leaky_relu(F.pixel_shuffle(x, 2), 0.1)


@case("layers", normal(256, 512, 768), whole(2, 256, 512))
def masked_mean_pool(x, mask):
    weights = mask[..., None].float()
    return F.normalize((x * weights).sum(1) / weights.sum(1).clamp(min=1e-9), dim=-1)


@case("layers", normal(32768, 2048), whole(32768, 8192, 4), normal(8192, 4, dtype=F32))
def combine_experts(rows, places, weights):
    return (rows[places] * weights[..., None]).sum(1).to(rows.dtype)


@case("layers", normal(32, 151936, dtype=F32))
def top_tokens(logits):
    return logits.topk(20)


@case("layers", normal(8192, 256, dtype=F32), normal(256, dtype=F32))
def grouped_router(logits, bias):
    scores = logits.sigmoid()
    biased = (scores + bias).view(-1, 8, 32)
    groups = biased.topk(2)[0].sum(-1).topk(4)[1]
    allowed = torch.zeros_like(biased[..., 0]).scatter(1, groups, 1).bool()
    experts = biased.masked_fill(~allowed[..., None], 0).flatten(1).topk(8)[1]
    weights = scores.gather(1, experts)
    return weights / weights.sum(-1, keepdim=True), experts


@case("layers", normal(64, 96, 56, 56), normal(96, 1, 7, 7, scale=0.1), normal(96))
def depthwise_nchw(x, w, b):
    return F.conv2d(x, w, b, padding=3, groups=96)


@case("layers", channels_last(128, 384, 28, 28), normal(384, 1, 3, 3, scale=0.3))
def depthwise_nhwc(x, w):
    return F.relu6(F.conv2d(x, w, padding=1, groups=384))


@case("layers", normal(64, 512, 20, 20))
def pyramid_pooling(x):
    pooled = [x]
    for _ in range(3):
        pooled.append(F.max_pool2d(pooled[-1], 5, 1, 2))
    return torch.cat(pooled, 1)


@case("layers", normal(2, 4096, 320), normal(2560, 320, scale=0.05), normal(2560))
def geglu_linear(x, w, b):
    value, gate = F.linear(F.layer_norm(x, (320,)), w, b).chunk(2, -1)
    return value * F.gelu(gate)


@case("layers", normal(8192, 2 * 5632), normal(2048, 5632, scale=0.02), normal(8192, 2048))
def swiglu_down(both, w, residual):
    gate, up = both.chunk(2, -1)
    return residual + F.linear(F.silu(gate) * up, w)


@case("layers", normal(8, 21, 256, 256, dtype=F32), whole(21, 8, 256, 256))
def dice_loss(logits, target):
    truth = target[:, None] == torch.arange(21, device=target.device)[:, None, None]
    p = logits.softmax(1)
    return 1 - (2 * (p * truth).sum((0, 2, 3)) / (p + truth).sum((0, 2, 3))).mean()


@case("layers", normal(4096, 4096, dtype=F32), normal(4096, 1, dtype=F32), normal(1, 4096, dtype=F32))
def factored_moments(grad, rows, columns):
    square = grad * grad + 1e-30
    rows = 0.9 * rows.abs() + 0.1 * square.mean(1, keepdim=True)
    columns = 0.9 * columns.abs() + 0.1 * square.mean(0, keepdim=True)
    return grad * (rows / rows.mean()).rsqrt() * columns.rsqrt(), rows, columns


@case("layers", normal(4096, 4096), normal(4096, 4096))
def distillation_loss(student, teacher):
    wanted = (teacher.float() / 2).softmax(-1)
    return -(wanted * (student.float() / 2).log_softmax(-1)).sum() / 4096


@case("layers", normal(8192, 4096))
def cast_and_transpose(x):
    narrow = (x.float() * 16).clamp(-448, 448).to(FP8)
    return narrow, narrow.t().contiguous(), x.abs().amax()


@trained((0, 1, 2), normal(32, 256, 32, 32), normal(256), normal(256))
def group_norm_training(x, w, b):
    return F.silu(F.group_norm(x, 32, w, b))


@trained((0, 1, 2), normal(128, 128, 28, 28), normal(128, dtype=F32), normal(128, dtype=F32))
def batch_norm_training(x, w, b):
    return F.relu(F.batch_norm(x, None, None, w, b, training=True))


@trained((0, 1), normal(16, 1024, 1152), normal(16, 2 * 1152))
def modulation_training(x, condition):
    shift, scale = condition[:, None].chunk(2, -1)
    return F.layer_norm(x, (1152,)) * (1 + scale) + shift


@trained((0, 1), normal(16384, 3072), normal(3072))
def bias_gelu_training(x, b):
    return F.gelu(x + b, approximate="tanh")


@trained((0,), normal(8192, 2 * 5632))
def swiglu_training(both):
    gate, up = both.chunk(2, -1)
    return F.silu(gate) * up


@trained((0, 1), normal(2, 4096, 32, 128), normal(128), normal(4096, 1, 128), normal(4096, 1, 128))
def norm_rope_training(x, w, cos, sin):
    x = rms(x, w)
    return x * cos + rotate_half(x) * sin


@trained((0, 1), normal(32, 96, 56, 56), normal(96, 1, 7, 7, scale=0.1))
def depthwise_training(x, w):
    return F.conv2d(x, w, padding=3, groups=96)


@trained((0,), normal(64, 64, 112, 112))
def max_pool_training(x):
    return F.max_pool2d(x, 3, 2, 1)


@trained((0,), normal(2048, 32000), whole(32000, 2048))
def smoothed_loss_training(logits, target):
    return F.cross_entropy(logits.float(), target, label_smoothing=0.1)


@trained((0, 1), normal(32, 192, 56, 56), normal(192, 1, 1))
def channel_norm_training(x, w):
    return F.normalize(x.float(), dim=1).to(BF16) * w


@trained(
    range(7),
    normal(2, 2048, 2048),
    normal(2048),
    normal(3072, 2048, scale=0.02),
    normal(2048, 2048, scale=0.02),
    normal(2048),
    normal(11264, 2048, scale=0.02),
    normal(2048, 5632, scale=0.02),
    normal(2048, 128),
    normal(2048, 128),
)
def llama_layer_training(x, first, qkv, out, second, both, down, cos, sin):
    q, k, v = F.linear(rms(x, first), qkv).unflatten(-1, (-1, 128)).transpose(1, 2).split([16, 4, 4], 1)
    q, k = (one * cos + rotate_half(one) * sin for one in (q, k))
    heads = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
    x = x + F.linear(heads.transpose(1, 2).flatten(2), out)
    gate, up = F.linear(rms(x, second), both).chunk(2, -1)
    return x + F.linear(F.silu(gate) * up, down)
