"""Browse a workspace's images and correct them, and label the images that an audit asks for."""
