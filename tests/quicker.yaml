# Laid over the smoke experiment, whose search would else take a third of its time.
assign: {halvings: 2, restarts_in_a_half: 1}
