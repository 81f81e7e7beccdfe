"""A transformer and a tokenizer that are built on the spot, and a task for them."""

import itertools

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import GPT2Config, GPT2LMHeadModel, LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from ding.config.files import copy_tree, set_key

WORDS = ["<pad>", "<unk>", "<end>", "=", "user", *"01234"]
PAD, END = 0, 2


def tokenizer():
    words = Tokenizer(models.WordLevel({word: index for index, word in enumerate(WORDS)}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    template = (
        "{% for m in messages %}{{ m.role }} {{ m.content }} <end> {% endfor %}{{ '=' if add_generation_prompt }}"
    )
    return PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="<pad>", eos_token="<end>", unk_token="<unk>", chat_template=template
    )


def llama(seed=0, **options):
    torch.manual_seed(seed)
    sizes = dict(
        hidden_size=32, intermediate_size=64, num_hidden_layers=1, num_attention_heads=4, num_key_value_heads=2
    )
    config = LlamaConfig(vocab_size=len(WORDS), eos_token_id=END, max_position_embeddings=64, **sizes | options)
    return LlamaForCausalLM(config)


def gpt2(dropout=0.0):
    """It has absolute positions, so padding would shift them. Its weights are large, so that its context matters."""
    torch.manual_seed(0)
    dropouts = dict.fromkeys(["resid_pdrop", "embd_pdrop", "attn_pdrop"], dropout)
    sizes = dict(n_embd=16, n_layer=2, n_head=2, n_positions=64, initializer_range=0.3)
    return GPT2LMHeadModel(GPT2Config(vocab_size=len(WORDS), bos_token_id=END, eos_token_id=END, **sizes, **dropouts))


def successors():
    """The answer is the last digit's successor, modulo 5."""
    digits = [row for length in (2, 3) for row in itertools.product(range(5), repeat=length)]
    return [dict(prompt=" ".join(map(str, row)), answer=(row[-1] + 1) % 5) for row in digits]


def config(kind="drgrpo", settings=None, model=None):
    """Saves the model in the current folder."""
    (model or llama()).save_pretrained("tiny")
    tokenizer().save_pretrained("tiny")
    main = {}
    base = {
        "exp_name": "run",
        "max_train_iter": 4,
        "env": dict(prompts=successors()),
        "policy": dict(model=dict(name="tiny"), num_generations=8, learn=dict(learning_rate=3e-3, micro_batch_size=64)),
        "policy.collect": dict(max_completion_length=3, n_prompts=8),
        "reward_model": dict(type="numeric", position="first"),
    }
    for key, value in {**base, **(settings or {})}.items():
        set_key(main, key, copy_tree(value))
    return main, dict(policy=dict(type=kind))
