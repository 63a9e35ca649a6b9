# Steering prose: unbraid run --configfile experiments/advice.yaml --out results/advice
# A language model wrote the prompts. Only the first 40 tokens of each response are sampled.
name: advice
base: {model: HuggingFaceTB/SmolLM2-135M-Instruct}
prompts: {file: experiments/advice_prompts.txt}
sample: {max_new_tokens: 40}
define:
  sympathy: "(?i)\\b(sorry|my condolences|my heart goes out)\\b"
  question: '\?'
train: {axes: [sympathy, question]}
steering: {prompts: 20, repeats: 3}
