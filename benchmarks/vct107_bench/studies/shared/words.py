"""The explanations that the protocols of several studies share."""

SHOTS = {"shots": "The most training images of a class in a period."}
TRAINING = {
    "size": "The side of the images, in pixels.",
    "epochs": "The passes over the training images.",
    "lr": "The learning rate.",
    "batch": "The images in a training step.",
    "plan": "A hash of the other settings, which are in the result records.",
}
DISTANCES = {
    "centroid": "The distance between the means of two sets of embeddings.",
    "fid": "The Fréchet distance, which compares their means and their spreads.",
    "energy": "The energy distance, which responds to any difference between the two sets.",
    "sinkhorn": "The cost of moving one set onto the other.",
}
CORRELATION = "A correlation runs from -1 to 1, and is 0 where two things are unrelated."
