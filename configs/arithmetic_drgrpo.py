"""Dr. GRPO teaches SmolLM2 sums of two numbers up to 20. Needs the `llm` extra, and downloads 270 MB."""

main_config = dict(
    exp_name="runs/arithmetic_drgrpo",
    max_train_iter=100,
    env=dict(prompts="dizoo.toy.arithmetic:sums", eval_prompts="dizoo.toy.arithmetic:held_out_sums"),
    policy=dict(
        model=dict(name="HuggingFaceTB/SmolLM2-135M-Instruct", lora=dict(rank=16)),
        num_generations=32,
        beta=0.0,
        collect=dict(n_prompts=16, temperature=1.5, top_k=16, max_completion_length=4, stop_tokens=[".", ",", "\n"]),
        learn=dict(learning_rate=1.5e-4, micro_batch_size=128),
        eval=dict(evaluator=dict(eval_freq=20)),
    ),
    reward_model=dict(type="numeric", position="first"),
)
create_config = dict(policy=dict(type="drgrpo"))
