package sfsim

type job struct{}
