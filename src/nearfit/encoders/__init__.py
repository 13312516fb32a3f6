"""Encoders turn texts, images and vectors into token states."""
