"""Fine-tunes DistilBERT on the GPU to tell sentences about rocks from those about cooking."""

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import pumice

MODEL = "distilbert/distilbert-base-uncased"
TOPICS = {
    "rocks": [
        "Granite cools slowly, deep under the ground.",
        "The cliff shows bands of shale and sandstone.",
        "Lava that hardens at once turns to glass.",
        "Heat and pressure make marble out of limestone.",
        "Quartz veins run through the whole quarry.",
        "The glacier left boulders across the valley.",
    ],
    "cooking": [
        "Fry the onions until they turn golden.",
        "Let the dough rise for an hour.",
        "A pinch of salt brings out the tomatoes.",
        "Whisk the eggs into the warm milk.",
        "The stew tastes better on the second day.",
        "Roast the peppers, and then peel them.",
    ],
}
UNSEEN = ["Basalt columns line the shore.", "Simmer the lentils with a bay leaf."]
STEPS = 12


def main() -> None:
    pumice.enable()
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=len(TOPICS))
    model.to("vulkan").train()

    sentences = [sentence for topic in TOPICS.values() for sentence in topic]
    batch = tokenizer(sentences, padding=True, return_tensors="pt").to("vulkan")
    labels = [label for label, topic in enumerate(TOPICS.values()) for _ in topic]
    batch["labels"] = torch.tensor(labels, device="vulkan")

    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5)
    for step in range(1, STEPS + 1):
        with torch.autocast("vulkan", torch.bfloat16):
            loss = model(**batch).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        print(f"Step {step:2}: loss {loss.item():.3f}")

    with torch.no_grad():
        logits = model.eval()(
            **tokenizer(UNSEEN, padding=True, return_tensors="pt").to("vulkan")
        ).logits
    for sentence, chances in zip(UNSEEN, logits.softmax(-1).cpu(), strict=True):
        print(f"{list(TOPICS)[chances.argmax()]} ({chances.max():.0%}): {sentence}")


if __name__ == "__main__":
    main()
