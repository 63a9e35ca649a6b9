"""Which of a trainer's prompts are saved as they are, and which are marked with their group."""

from unbraid.library.watching import as_rows

IMAGE = {"type": "image", "image": object()}


def group(prompt, response="Done."):
    return [{"prompt": prompt, "response": response}] * 2


def chat(*contents, roles=("user", "assistant")):
    return [{"role": r, "content": e} for r, e in zip(roles, contents, strict=False)]


def prompts_of(groups, before=None):
    return [row["prompt"] for row in as_rows(7, groups, before)][::2]


def test_prompts_that_tell_their_groups_apart_stay_so_that_steps_can_be_paired():
    groups = [group("One"), group(chat([{"type": "text", "text": "Two"}]))]
    assert prompts_of(groups, group("Three")) == ["One", chat("Two")]


def test_a_prompt_that_never_changes_is_marked_even_with_one_group_to_a_step():
    assert prompts_of([group("Play.")], group("Play. ")) == ["Play.\n\n(step 7, group 1)"]


def test_a_prefill_is_kept_in_the_text():
    marked = "user: Count.\n\nassistant: 1,\n\n(step 7, group 1)"
    assert prompts_of([group(chat("Count.", "1,"))]) == [marked]


def test_images_become_words_in_prompts_and_in_what_tools_return():
    asked = chat([IMAGE, {"type": "text", "text": "What is it?"}])
    response = chat("I zoom in.", [IMAGE], roles=("assistant", "tool"))
    row = next(as_rows(7, [group(asked, response)], None))
    assert row["prompt"] == "user: [image]\nWhat is it?\n\n(step 7, group 1)"
    assert row["asked"] == chat("[image]\nWhat is it?")
    assert row["response"] == chat("I zoom in.", "[image]", roles=("assistant", "tool"))
